from harness_evaluator.reporting.rendering import with_code


def test_backticks_become_code_and_all_else_stays_text():
    assert with_code("Set `a<b` on <i>.") == "Set <code>a&lt;b</code> on &lt;i&gt;."
