"""Following `$ref` inside one schema. Nothing is ever fetched."""

from urllib.parse import unquote

from trunkline_common.json_values import Json, is_array, is_object


def follow(root: Json, reference: object) -> Json:
    """The schema that a reference points to; one that takes anything if it is not in `root`."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return {}
    node: object = root
    for part in unquote(reference).split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        if is_array(node):
            node = node[int(key)] if key.isdecimal() and int(key) < len(node) else None
        else:
            node = node.get(key) if is_object(node) else None
    return node if is_object(node) else {}
