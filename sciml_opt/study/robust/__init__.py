"""Studies whose goal is stated in means, standard deviations and worst cases."""
