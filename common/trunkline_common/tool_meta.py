"""Keys of a tool's `_meta` by which a write names read tools of the same server that go with it."""

PREVIEW_TOOL = "trunkline/preview"
"""It fails if the write would. Otherwise it returns facts for the person who must approve."""
CURRENT_TOOL = "trunkline/current"
"""It returns the values that the write changes, under the names of the write's arguments."""
