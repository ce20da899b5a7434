"""Networks that find the sub-tasks in whole episodes, without being told when each begins."""
