import pytest

from fiberloom.base.errors import InputError
from fiberloom.spec.expression import Term, parse_expression


def test_a_sum_of_products_has_a_term_for_each():
    expression = parse_expression(" i − ij , j + i → i ")
    assert expression.terms == (Term(("i",)), Term(("ij", "j"), negative=True), Term(("i",)))
    assert str(expression) == "i-ij,j+i->i"
    assert [operands for _, operands in expression.deal("abcd")] == ["a", "bc", "d"]


@pytest.mark.parametrize(
    ("text", "output"), [("kj,ik", "ij"), ("ij,ij", ""), ("ji+ij", "ij"), ("aB", "Ba")]
)
def test_without_an_arrow_the_output_is_numpys(text, output):
    assert parse_expression(text).output == output


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "expected subscripts"),
        ("ij*jk->ik", "expected subscripts"),
        ("(ij+ij),j->i", "expected subscripts"),
        ("ij->i->j", "expected subscripts"),
        ("...j,j->...", "ellipsis"),
        ("ii->i", "diagonals"),
        ("ij->ii", "repeats"),
        ("ij->ik", "output index k"),
        ("ij+i->ij", "output index j is not in i"),
        ("ij+jk", "name the output"),
        ("-ij->ij", "between two terms"),
        ("i,i,i,i,i,i->", "5 operands"),
    ],
)
def test_what_is_not_covered_is_refused_with_the_reason(text, reason):
    with pytest.raises(InputError, match=reason):
        parse_expression(text)
