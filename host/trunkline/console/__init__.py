"""The web console and its JSON API. They call the runtime, and hold no guards of their own."""
