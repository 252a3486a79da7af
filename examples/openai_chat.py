"""Python functions as guarded tools, for a model behind the OpenAI SDK. The orders are made up.

MODEL=... OPENAI_API_KEY=... python examples/openai_chat.py "Cancel order 7 if it is packed."
"""

import asyncio
import os
import sys

from openai import AsyncOpenAI

import trunkline

ORDERS = {7: "packed", 8: "shipped"}


@trunkline.tool(effect="read")
def find_order(number: int) -> dict[str, object]:
    """Look up the state of an order."""
    if number not in ORDERS:
        raise trunkline.Failure(trunkline.Code.NO_DATA, f"There is no order {number}.")
    return {"number": number, "state": ORDERS[number]}


@trunkline.tool(effect="destructive")
def cancel_order(number: int) -> str:
    """Cancel an order that has not been shipped."""
    if ORDERS.get(number) != "packed":
        raise trunkline.Failure(trunkline.Code.CONFLICT, f"Order {number} is not packed.")
    ORDERS[number] = "cancelled"
    return f"Order {number} is cancelled."


def approve(question: trunkline.Question) -> bool:
    return input(f"{question.summary}? [y/N] ").strip().lower() == "y"


async def main(request: str) -> None:
    functions = {"shop": [find_order, cancel_order]}
    async with trunkline.Host.open({}, tools=functions) as host, AsyncOpenAI() as client:
        tools = await host.tools(format="openai")
        messages = [{"role": "user", "content": request}]
        for _ in range(10):
            reply = await client.chat.completions.create(
                model=os.environ["MODEL"], messages=messages, tools=tools
            )
            message = reply.choices[0].message
            if not message.tool_calls:
                print(message.content)
                return
            messages += [message, *await host.route(reply, approve=approve)]
        sys.exit("The model did not finish in 10 turns.")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Where is order 7?"))
