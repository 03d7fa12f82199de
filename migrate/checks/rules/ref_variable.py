"""A ref variable as a source, known by disable_v2_behavior() with no switch in the project."""

from collections.abc import Iterator

from migrate.analysis.values import candidates
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import place_of
from migrate.checks.rule import Finding, Rule


def _search(evidence: Evidence) -> Iterator[Finding]:
    refs = evidence.facts.ref_variables
    for flow in evidence.flows if refs else ():
        members = (candidates(chain.source) for chain in flow.chains)
        if found := next((nodes for nodes in members if refs.issuperset(nodes)), None):
            yield Finding(
                "this call raises, because a source is a ref variable, which no tape can follow",
                flow.gradient.place,
                place_of(found[0]),
                "it is made here",
            )


RULE = Rule(
    "RT527",
    "a ref variable is given to a tape",
    why="""
    After `disable_v2_behavior()`, variables are ref variables, on which a tape raises.
    """,
    next_step="call enable_resource_variables() before the first variable is made",
    example="""
      tf.compat.v1.disable_v2_behavior()
    + tf.compat.v1.enable_resource_variables()
      x = tf.compat.v1.get_variable("x", initializer=3.0)
      with tf.GradientTape() as tape:
          y = x * x
      with tf.compat.v1.Session() as session:
          session.run(x.initializer)
          assert session.run(tape.gradient(y, x)) == 6.0
    """,
    search=_search,
)
