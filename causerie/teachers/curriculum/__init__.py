"""Adaptive multi-curricula learning (Cai et al., AAAI 2020). See docs/curriculum.md."""
