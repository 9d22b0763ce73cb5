import pytest

from fiberloom.base.errors import InputError
from fiberloom.spec.expression import Term, from_sublists, parse_expression


def test_a_sum_of_products_has_a_term_for_each():
    expression = parse_expression(" i − ij , j + i → i ")
    assert expression.terms == (Term(("i",)), Term(("ij", "j"), negative=True), Term(("i",)))
    assert str(expression) == "i-ij,j+i->i"
    assert [operands for _, operands in expression.deal("abcd")] == ["a", "bc", "d"]


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("kj,ik", "ij"),
        ("ij,ij", ""),
        ("ji+ij", "ij"),
        ("aB", "Ba"),
        ("ii", ""),
        ("", ""),
        ("j...i,j", "...i"),
    ],
)
def test_without_an_arrow_the_output_is_numpys(text, output):
    assert parse_expression(text).output == output


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("ij*jk->ik", "expected subscripts"),
        ("(ij+ij),j->i", "expected subscripts"),
        ("ij->i->j", "expected subscripts"),
        ("..j,j", "expected subscripts"),
        ("...j...,j", "expected subscripts"),
        ("ij->ii", "repeats"),
        ("ij->ik", "output index k"),
        ("ij+i->ij", "output index j is not in i"),
        ("ij+jk", "name the output"),
        ("-ij->ij", "between two terms"),
        ("i," * 64 + "i->", "64 operands"),
        ("i" * 65, "64 axes"),
    ],
)
def test_what_is_not_covered_is_refused_with_the_reason(text, reason):
    with pytest.raises(InputError, match=reason):
        parse_expression(text)


def test_ellipses_line_up_at_their_last_axes_and_take_unused_letters():
    spelled = parse_expression("a...j,...jc,j->c...a").spelled_out([4, 3, 1])
    assert str(spelled) == "abdj,djc,j->cbda"


def test_the_axes_of_an_ellipsis_must_reach_the_output():
    assert str(parse_expression("...i->i").spelled_out([1])) == "i->i"
    with pytest.raises(InputError, match="the output has none"):
        parse_expression("...i->i").spelled_out([2])


def test_sublists_become_subscripts():
    assert from_sublists(["a", [0, ...], "b", [26, 0], [..., 26]]) == ("A...,aA->...a", ["a", "b"])
    assert from_sublists(["a", (1, 0)]) == ("BA", ["a"])
    with pytest.raises(InputError, match="numbers below 52"):
        from_sublists(["a", [52]])
