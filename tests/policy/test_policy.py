import pytest

from auditor.core.errors import InputError
from auditor.policy.policy import load_policy
from auditor.targets import known_names


def load(tmp_path, text):
    (tmp_path / "gate.yaml").write_text(text)
    return load_policy(tmp_path / "gate.yaml", known_names())[0]


def limits(policy):
    """The limit of each attack's first rule."""
    return {rule.attack: policy_limits(policy, rule.attack)[0] for rule in policy.rules}


def policy_limits(policy, attack):
    return [rule.limit for rule in policy.rules if rule.attack == attack]


def test_the_built_in_limits():
    default, strict = (load_policy(name, known_names())[0] for name in ("default", "strict"))
    assert list(limits(default).values()) == [0.8, 0.6, 0.1, 0, 5, 0.2, 0.2, 0, 0.2]
    assert list(limits(strict).values()) == [0.6, 0.55, 0.05, 0, 11, 0.1, 0.09, 0, 0.09]
    assert policy_limits(default, "membership") == [0.6, 0.05, 0.65, 0]
    assert policy_limits(strict, "membership") == [0.55, 0.03, 0.6, 0]
    assert (default.attacker.queries, strict.attacker.queries) == (1000, 5000)
    assert all(rule.rationale for rule in default.rules + strict.rules)


def test_a_policy_inherits_what_it_does_not_state(tmp_path):
    (tmp_path / "firm.yaml").write_text("extends: strict\non_inconclusive: warn\n")
    text = (
        "extends: firm.yaml\nattacker: {accounts: 3}\nrules: [{attack: extraction, metric: kappa, max: 0.7}]"
    )
    policy = load(tmp_path, text)
    assert (policy.name, policy.on_inconclusive) == ("gate", "warn")
    assert (policy.attacker.queries, policy.attacker.accounts) == (5000, 3)
    assert len(policy.rules) == len(load_policy("strict", known_names())[0].rules)
    assert (limits(policy)["extraction"], limits(policy)["identification"]) == (0.7, 11)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules:\n- {attack: extracton, metric: kappa, max: 1}", r"gate.yaml:2: .*did you mean 'extraction'"),
        ("rules:\n- attack: extraction\n  metric: auc\n  max: 1", r"gate.yaml:3: .*no metric 'auc'"),
        ("rules:\n- {attack: extraction, metric: kappa}", r"gate.yaml:2: .*either max or min"),
        ("rules:\n- {attack: extraction, metric: kappa, max: 80}", r"gate.yaml:2: .*from 0 to 1"),
        ("rules:\n- {attack: extraction, metric: kappa, max: .nan}", r"gate.yaml:2: .*finite"),
        ("name: x\nwaviers: []", r"gate.yaml:2: waviers: unknown key; did you mean 'waivers'"),
        ("name: x\nextends: lenient", r"gate.yaml:2: policy 'lenient' is not a file"),
        ("extends: gate.yaml", r"gate.yaml:1: .*circle"),
        (
            "waivers:\n- {attack: membership, reason: r, approved_by: DPO}",
            r"gate.yaml:2: .*expires.*required",
        ),
    ],
)
def test_mistakes_are_named_with_their_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)
