"""Tasks that answer back, and recordings of them. Gymnasium is imported only once one is opened."""
