import dataclasses

import pytest

from duetime.model.copying import replace
from duetime.model.state import Arming


def test_a_copy_is_the_one_that_dataclasses_would_make():
    arming = Arming(fire_at=1, waited_ms=2)
    assert replace(arming, fire_at=3) == dataclasses.replace(arming, fire_at=3)
    assert arming == Arming(fire_at=1, waited_ms=2)


def test_an_unknown_field_is_refused():
    with pytest.raises(TypeError, match="Arming has no field fire_on"):
        replace(Arming(fire_at=1), fire_on=3)
