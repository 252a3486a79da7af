"""What is hidden from each reader: the registry's secrets, and the patterns of `record.mask`."""

import copy
import re
from functools import lru_cache
from typing import Self

from trunkline.guard.arguments import InvalidArguments
from trunkline.guard.failures import HOST_DETAILS
from trunkline.registry.loader import Registry
from trunkline.registry.mask_patterns import compile_mask_patterns
from trunkline.registry.redaction import Redactor
from trunkline.registry.secrets import MAX_CACHED_PERSONS, Secrets
from trunkline.sources.errors import ProtocolFailure
from trunkline.sources.result import Result
from trunkline_common.errors import Failure
from trunkline_common.json_values import compact_json
from trunkline_common.protocol.errors import RpcError

_MASKED = re.compile(r"\*\*\*|\$\{[\w.-]+\}")


class Masks:
    """The redactors of one policy, named for what they are applied to."""

    def __init__(self, registry: Registry, secrets: Secrets) -> None:
        patterns = self._patterns = compile_mask_patterns(registry)
        self._secrets = secrets
        self._patterns_only = Redactor({}, patterns)
        self.masks_results = registry.settings.record.mask_results
        """Whether results are masked as fully as the audit log is."""
        self.for_record = Redactor(secrets.in_record, patterns)
        """Hides every secret and every pattern."""
        self._has_own_secrets = False
        self._with_secrets = lru_cache(MAX_CACHED_PERSONS)(self._copy_with)

    def of(self, person: str) -> Self:
        """For what that person sends or gets. It hides their own secrets too."""
        secrets = self._secrets.of(person)
        return self if secrets is self._secrets else self._with_secrets(secrets)

    @property
    def credentials(self) -> Redactor:
        """Hides credentials alone. Nobody is ever shown those."""
        return self._secrets.in_results

    @property
    def all_credentials(self) -> Redactor:
        """As `credentials`, with no exception for a person's own secret that may be a name."""
        return self._secrets.all_credentials

    @property
    def for_model(self) -> Redactor:
        return self.for_record if self.masks_results else self.credentials

    @property
    def for_retry(self) -> Redactor:
        """For the result of a write with no key, which is stored only for a short time."""
        return self.for_record if self.masks_results else self._patterns_only

    def result_for_model(self, result: Result) -> Result:
        """Credentials in a source's result are masked already. Those in an error may not be."""
        if result.error:
            return Result.failed(self._failure_for_model(result.error)).with_meta_of(result)
        if self.masks_results:
            return Result(self.for_record.answer(result.raw)).with_meta_of(result)
        if self._has_own_secrets and (raw := self.credentials.answer(result.raw)) is not result.raw:
            return Result(raw).with_meta_of(result)  # a server that all share knows none of them
        return result

    def _copy_with(self, secrets: Secrets) -> Self:
        extended = copy.copy(self)
        extended._secrets, extended._has_own_secrets = secrets, True
        extended.for_record = Redactor(secrets.in_record, self._patterns)
        return extended

    def _failure_for_model(self, failure: Failure) -> Failure:
        mask = self.for_model
        if isinstance(failure, InvalidArguments):
            masked = failure.masked(mask.text)
        else:
            masked = Failure(failure.code, mask.text(failure.message))
        for name, value in failure.details.items():
            masked.details[name] = value if name in HOST_DETAILS else mask.value(value)
        if isinstance(failure, ProtocolFailure):
            error = failure.error
            return ProtocolFailure(
                masked, RpcError(error.code, mask.text(error.message), mask.value(error.data))
            )
        return masked


def holds_masked_value(value: object) -> bool:
    """Whether a mask may have replaced a part of it."""
    return _MASKED.search(compact_json(value)) is not None
