from itertools import permutations, product

from hypothesis import given
from hypothesis import strategies as st

from jobyard_overview.sso.grants import Grant, GroupRule, grants_of

RIGHTS = {
    "user": {"own"},
    "viewer": {"read"},
    "operator": {"own", "read", "manage"},
    "admin": {"own", "read", "manage", "settings"},
}
names = st.none() | st.lists(st.sampled_from("abc"), min_size=1, unique=True)
rules = st.builds(
    GroupRule, group=st.sampled_from("xyz"), role=st.sampled_from(list(RIGHTS)), apps=names, tenants=names
)


def allowed(*grants):
    """`*` stands for the apps and tenants that no rule names."""
    return {
        each
        for grant in grants
        for each in product(RIGHTS[grant.role], grant.apps or "abc*", grant.tenants or "abc*")
    }


@given(st.lists(rules, max_size=7), st.sets(st.sampled_from("xyz")))
def test_several_groups_allow_exactly_what_one_of_them_does(rules, groups):
    grants = grants_of(groups, rules)
    assert allowed(*grants) == allowed(*(rule for rule in rules if rule.group in groups))
    assert not any(allowed(one) <= allowed(other) for one, other in permutations(grants, 2))


def test_one_role_in_two_apps_is_one_grant_and_two_roles_are_two():
    rules = [
        GroupRule(group="x", role="viewer", apps=["a"]),
        GroupRule(group="y", role="admin", apps=["b"]),
        GroupRule(group="z", role="admin", apps=["c"]),
    ]
    assert grants_of("xyz", rules) == [Grant("admin", {"b", "c"}, None), Grant("viewer", {"a"}, None)]
