"""OpenAI, Responses and Anthropic messages, to and from calls."""
