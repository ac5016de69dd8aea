"""Faults in chunked recurrences."""

import torch
import torch.nn.functional as F

import auditor
from zoo.tensor_core import references
from zoo.tensor_core.declarations import SCAN
from zoo.tensor_core.parts import chop
from zoo.tensor_core.scans import DeltaRule, GatedScan


@auditor.target(references.gated_scan, **SCAN)
def last_decay_read_from_padding(q, k, v, log_decay, state):
    """A chunk's whole decay is read from its 64th slot, where a short chunk holds 0, which spoils only the final state
    when seq % 64 != 0 and the last chunk has a log decay below 0."""

    class Kernel(GatedScan):
        def whole_decay(self, decay):
            return F.pad(decay, (0, 0, 0, self.chunk - decay.shape[1]))[:, -1:]

    return Kernel(q, k, v, log_decay, state).run()


@auditor.target(references.gated_scan, **SCAN)
def decay_factored_into_two_exponentials(q, k, v, log_decay, state):
    """The decay between two steps is taken as exp(a) · exp(−b), which overflows when the log decays within one chunk of
    64 steps sum to less than −88.7, and so needs seq ≥ 12."""

    class Kernel(GatedScan):
        def pair_decay(self, decay):
            return (decay.exp() * (-decay).exp().mT).tril()

    return Kernel(q, k, v, log_decay, state).run()


@auditor.target(references.gated_scan, **SCAN)
def state_read_before_its_decay(q, k, v, log_decay, state):
    """A query reads the carried state without its own step's decay, which shows in the output when a log decay is below
    0 and either the initial state is not zero or seq > 64."""

    class Kernel(GatedScan):
        def query_decay(self, decay, chunk):
            return (decay - self.log_decay[:, chunk, None]).exp()

    return Kernel(q, k, v, log_decay, state).run()


@auditor.target(references.gated_scan, **SCAN)
def carried_state_chopped(q, k, v, log_decay, state):
    """The state is chopped to bfloat16 after every chunk of 64 steps, which biases the final state towards zero by
    about 0.3% at any size, and builds up there and in the output when seq > 64 and the log decays are near 0."""

    class Kernel(GatedScan):
        def carry(self, state):
            return chop(state, self.dtype).float()

    return Kernel(q, k, v, log_decay, state).run()


@auditor.target(references.gated_scan, **SCAN)
def state_layout_guessed_from_its_shape(q, k, v, log_decay, state):
    """An initial state whose shape fits the value-major layout is transposed, which shows when dk == dv > 1 and that
    state is not symmetric."""

    class Kernel(GatedScan):
        def initial_state(self):
            value_major = self.state.shape[1:] == (self.v.shape[-1], self.k.shape[-1])
            return self.state.mT if value_major else self.state

    return Kernel(q, k, v, log_decay, state).run()


@auditor.target(references.delta_rule, **SCAN)
def inverse_one_doubling_short(q, k, v, beta, state):
    """The series for the triangular inverse stops at the 15th power, which was enough for chunks of 16, so it shows
    when seq > 16 and more than 16 steps of one chunk of 32 have a large beta and strongly correlated keys, as even
    random keys are when dk is below about 10."""

    class Kernel(DeltaRule):
        def invert(self, lower):
            inverse, power = torch.eye(lower.shape[-1]) - lower, lower
            for _ in range(3):
                power = power @ power
                inverse = inverse + inverse @ power
            return inverse

    return Kernel(q, k, v, beta, state).run()


@auditor.target(references.delta_rule, **SCAN)
def epsilon_outside_the_root(q, k, v, beta, state):
    """The normalisation adds its epsilon to the norm and not to the sum of squares, which shows when a query or a key
    has a norm that is not zero and is below about 0.01."""

    class Kernel(DeltaRule):
        def normalise(self, x):
            return x / (x.square().sum(-1, keepdim=True).sqrt() + self.eps)

    return Kernel(q, k, v, beta, state).run()


@auditor.target(references.delta_rule, **SCAN)
def carried_state_erased_without_beta(q, k, v, beta, state):
    """The keys that erase from the carried state are not multiplied by beta, which shows when some beta is below 1 and
    either the initial state is not zero or seq > 32."""

    class Kernel(DeltaRule):
        def erasing_keys(self, k, beta):
            return k

    return Kernel(q, k, v, beta, state).run()
