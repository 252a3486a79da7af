"""Intent recognition: which skill a request means, and with which inputs.

1. `mentions` asks the servers what the request names, and `request` parses its text.
2. `reading` gives each skill's view of it. `slots` chooses its inputs from the `candidates`, with
   `names`, `phrases`, `free_text`, `examples` and `references`.
3. `matcher` weighs the evidence for each skill. `similarity` adds that of embeddings.
4. `recognizer` decides, and asks `helper_model` if no skill is certain.
"""

from trunkline.agent.intents.intent import Intent
from trunkline.agent.intents.recognizer import Recognizer

__all__ = ["Intent", "Recognizer"]
