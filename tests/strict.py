"""`check` and `assert_accurate` as tests of the contract need them: a minor error fails too."""

from functools import partial

import auditor
from zoo.labels import STRICT

check = partial(auditor.check, fail_on=STRICT)
assert_accurate = partial(auditor.assert_accurate, fail_on=STRICT)
