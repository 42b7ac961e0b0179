"""The LIBERO benchmark (Liu et al., 2023), on the suite `robosuite`."""
