"""The one adapter to model providers. Nothing else imports pydantic-ai.

`provider.py` sends a request. `endpoint.py` decides its form, `history.py` converts its messages
and `reply.py` the reply, and `failures.py` says why there was none. `chat_completions.py`,
`streamed_calls.py` and `responses.py` repair what OpenAI-compatible servers stream, and
`anthropic_stream.py` what Anthropic-compatible ones do. `addresses.py` says whether a failure may
name the provider's address.
"""
