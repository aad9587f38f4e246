"""Re-identification straight from its definition, for small traces. An event is (user, time, row, joins)."""

from collections import Counter


def keys(events, length):
    """Each query, as (user, time), with the last entries of the history before it and after it."""
    found = {}
    for user, time in {event[:2] for event in events}:
        history = sorted((t, row) for who, t, row, joins in events if who == user and joins)
        before, after = ([row for t, row in history if t < end][-length:] for end in (time, time + 1))
        found[user, time] = before, after
    return found


def best_f1(queries, gaps, caps):
    """Without timing for unlinked queries. No two users may share a time."""
    repeats = Counter(user for user, _ in queries)
    links = []
    for (user, time), (probe, _) in queries.items():
        earlier = [
            (t, who) for (who, t), (_, offer) in queries.items() if probe and offer == probe and t < time
        ]
        if earlier:
            then, who = max(earlier)
            links.append((time - then, len(earlier), who == user, 1 / max(repeats[user] - 1, 1)))
    returning = sum(count > 1 for count in repeats.values())

    def f1(gap, cap):
        kept = [(right, weight) for apart, seen, right, weight in links if apart <= gap and seen <= cap]
        return 2 * sum(right * weight for right, weight in kept) / (sum(w for _, w in kept) + returning)

    return max(f1(gap, cap) for gap in gaps for cap in caps)
