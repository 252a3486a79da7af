"""What the gateway and the console share on HTTP: Host and Origin checks, tokens and JWTs."""
