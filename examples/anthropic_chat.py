"""Your registry's tools and a hook, for a model behind the Anthropic SDK.

Run it in a folder that `trunkline init` made, which has the tickets of a made-up company:

MODEL=... ANTHROPIC_API_KEY=... python examples/anthropic_chat.py "What is the status of OPS-3?"
"""

import asyncio
import os
import sys

from anthropic import AsyncAnthropic

import trunkline


def before_call(call: trunkline.HookCall) -> None:
    """Show each call, and let the model only read."""
    print("Calling", call.tool, file=sys.stderr)
    if call.effect != "read":
        raise trunkline.Failure(trunkline.Code.PERMISSION_DENIED, "This program only reads.")


async def main(request: str) -> None:
    async with trunkline.Host.open(hooks=[before_call]) as host, AsyncAnthropic() as client:
        tools = await host.tools(format="anthropic")
        messages = [{"role": "user", "content": request}]
        for _ in range(10):
            reply = await client.messages.create(
                model=os.environ["MODEL"], max_tokens=4096, messages=messages, tools=tools
            )
            results = await host.route(reply)
            if not results:
                print("".join(block.text for block in reply.content if block.type == "text"))
                return
            messages += [{"role": "assistant", "content": reply.content}, *results]
        sys.exit("The model did not finish in 10 turns.")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "What is the status of OPS-3?"))
