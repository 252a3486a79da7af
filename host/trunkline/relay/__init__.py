"""What a gateway needs beyond `Host`: whole results, resources, prompts and changes."""
