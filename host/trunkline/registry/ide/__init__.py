"""The config files of IDEs: including their servers, and adding the gateway to them."""
