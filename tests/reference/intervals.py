"""Cross-conformal intervals in plain NumPy: numeric columns without gaps, and equal weights."""

import numpy as np

PRIOR = 2.0


def _bins(values):
    """The median of each bin, and each value's bin."""
    ordered = np.sort(values)
    size = -(-len(values) // np.clip(len(values) // 8, 2, 65))
    starts, centres = [], []
    while len(ordered):
        last = ordered[:size][-1]
        alone = ordered[0] < last and np.sum(ordered == last) >= size
        members = ordered[ordered < last if alone else ordered <= last]
        starts.append(members[0])
        centres.append(members[len(members) // 2])
        ordered = ordered[len(members) :]
    return np.array(centres), np.digitize(values, starts) - 1


def _sizes(roots):
    erring = roots[roots > 0]
    cap = _quantile(erring, min(0.995, 1 - 1 / len(erring)))
    capped = np.minimum(roots, cap)
    sizes = capped / capped.mean()
    return sizes, capped.mean(), max(sizes.var(), 0.18)


def _curve(values, used, roots, charge):
    """The best gain in deviance, in units of the dispersion, and its knots and factors."""
    centres, bins = _bins(values)
    sizes, _, dispersion = _sizes(roots[used])
    best = 0.0, None
    for count in np.unique(np.minimum([2, 3, 5, 9, 17], len(centres))):
        knots = centres[np.arange(count) * (len(centres) - 1) // max(count - 1, 1)]
        hats = np.array([np.interp(centres[bins[used]], knots, unit) for unit in np.eye(count)])
        factors = np.ones(count)
        for _ in range(1 if count == len(centres) else 30):
            mean = factors @ hats
            up = hats @ (sizes / mean**2) + PRIOR / factors**2
            factors *= up / (hats @ (1 / mean) + PRIOR / factors)
        mean = factors @ hats
        gain = 2 * np.sum(sizes * (1 - 1 / mean) - np.log(mean)) / dispersion
        gain -= charge * max(min(count, len(np.unique(bins[used]))) - 1, 1)
        if gain > best[0]:
            best = gain, (knots, factors)
    return best


def _factor(values, curve):
    return np.ones(len(values)) if curve is None else np.interp(values, *curve)


def _spread(inputs, errors, used, two_sided):
    """A function from inputs, of which the prediction is the first, to the two spreads."""
    roots, common = np.sqrt(np.abs(errors)), []
    while True:
        found = [_curve(values, used, roots, max(np.log(used.sum()), 3)) for values in inputs]
        at = int(np.argmax([gain for gain, _ in found]))
        gain, curve = found[at]
        last = gain <= 2 * np.log(len(inputs)) or len(common) == 6
        common.append((0, _curve(inputs[0], used, roots, 3)[1]) if last else (at, curve))
        roots = roots / _factor(inputs[common[-1][0]], common[-1][1])
        if last:
            break
    sides = []
    if not two_sided:
        sides = [(_sizes(roots[used])[1], None)] * 2
    for own in (used & (errors < 0), used & (errors > 0)) if two_sided else ():
        logs = np.log([_sizes(roots[own])[1], _sizes(roots[used])[1]])
        size = np.exp(np.average(logs, weights=[own.sum(), 10]))
        sides.append((size, _curve(inputs[0], own, roots, max(np.log(own.sum()), 3))[1]))

    def spread(new):
        shared = np.prod([_factor(new[at], curve) for at, curve in common], axis=0)
        return np.array([(size * shared * _factor(new[0], curve)) ** 2 for size, curve in sides]).T

    return spread


def _trial(inputs, errors, parts, two_sided=True):
    spreads = np.zeros((len(errors), 2))
    for part in np.unique(parts):
        spread = _spread(inputs, errors, parts != part, two_sided)
        spreads[parts == part] = spread(inputs[:, parts == part])
    whole = _spread(inputs, errors, np.ones(len(errors), bool), two_sided)
    spreads = np.clip(spreads, whole(inputs) / 4, whole(inputs) * 4)
    reach = _quantile(_scores(errors, spreads), 0.9)
    return _loss(errors, -reach * spreads[:, 0], reach * spreads[:, 1]), reach, spreads, whole


def _quantile(values, share):
    return np.quantile(values, share - 1e-12, method="inverted_cdf")


def _scores(errors, spreads):
    return np.abs(errors) / np.where(errors > 0, spreads[:, 1], spreads[:, 0])


def _loss(y, low, high):
    return np.sum(high - low + 20 * np.abs(y - np.clip(y, low, high)))


def _greatest_trusted(y, predictions, below, above):
    def loss(end):
        return _loss(y, np.minimum(predictions, end) - below, predictions + above)

    ends = np.r_[predictions, y + below]
    losses = np.array([loss(end) for end in ends])
    best = ends[losses < losses.min() + 1e-8].max()
    is_real = loss(best) < loss(np.inf) - 20 * np.mean(below + above)
    return best if is_real else predictions.max()


def intervals(X, y, held_out, fitted, parts, new_X, new_predictions, level):
    """The limits for new rows, from each row's held-out and fitted value, and its fold."""
    inputs, errors = np.vstack([held_out, X.T]), y - held_out
    trials = [_trial(chosen, errors, parts) for chosen in (inputs[:1], inputs)]
    full = trials[1][0] < trials[0][0]
    even = _trial(inputs if full else inputs[:1], errors, parts, two_sided=False)
    _, usual, spreads, spread = even if even[0] < 0.9 * trials[int(full)][0] else trials[int(full)]
    sides = [
        _quantile(_scores(side(errors, 0), spreads), 0.95) for side in (np.minimum, np.maximum)
    ]
    margins = spreads * np.maximum(sides, usual)
    high = _greatest_trusted(y, held_out, *margins.T)
    low = -_greatest_trusted(-y, -held_out, *margins.T[::-1])

    def starts(predictions):
        return np.minimum(predictions, high), np.maximum(predictions, low)

    scores = np.r_[
        _scores(y - np.clip(y, *starts(held_out)), spreads),
        _scores(y - np.clip(y, *starts(fitted)), spread(np.vstack([fitted, X.T]))),
    ]
    kept = 1 - 1 / len(np.unique(parts))
    share = min((1 - kept) / (1 + kept), 1 / 9)
    order = np.argsort(scores)
    ranks = np.cumsum(np.repeat([1 - share, share], len(y))[order])
    reach = scores[order][np.searchsorted(ranks, level * (len(y) + 1) - 1e-9)]
    margins = reach * spread(np.vstack([new_predictions, new_X.T]))
    return np.column_stack(starts(new_predictions)) + margins * [-1, 1]
