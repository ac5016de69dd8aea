"""What to declare, if a kernel raises on cases that it was never meant to take."""

from auditor.model.cause import Cause, Feature


def declaration_to_avoid(cause: Cause) -> str | None:
    """Suggest a keyword of `auditor.target` that rules out one condition of an exception, and so avoids it."""
    if not cause.symptom.startswith("exception") or cause.rate is not None:
        return None
    conditions = (each.any_of for each in cause.conditions if not each.minor)
    keywords = ({_keyword(feature) for feature in features} for features in conditions)
    found = next((each.pop() for each in keywords if len(each) == 1 and None not in each), None)
    return found and f"if the kernel is not meant to take such cases, declare {found}"


def _keyword(feature: Feature) -> str | None:
    if feature.kind == "layout":
        return f'layouts={{"{feature.subject}": "contiguous"}}' if feature.subject else 'layouts="contiguous"'
    if feature.kind != "size" or feature.period or feature.not_power_of_two:
        return None
    if feature.tile:
        return f'multiple_of={{"{feature.subject}": {feature.tile}}}'
    if feature.most is None:
        return f'limits={{"{feature.subject}": (0, {feature.least - 1})}}' if feature.least > 2 else None
    return f'limits={{"{feature.subject}": ({feature.most + 1}, None)}}' if feature.least <= 1 else None
