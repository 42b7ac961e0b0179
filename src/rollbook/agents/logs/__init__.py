"""The figures that a training logs, on their way to the terminal, the pages and TensorBoard."""
