"""AWS's shape: the local runtime in virtual time, under AWS's delays and limits. `limits.Shape` lists them."""
