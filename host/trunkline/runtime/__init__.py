"""What builds the host's services, reloads them and checks their health."""
