import pytest


class Toy:
    """Writes small libraries. Every gate takes 0.1 ns, and 0.01 ns more for each 0.01 pF."""

    def __init__(self, ns=1.0, pf=1.0, header='time_unit : "1ns"; capacitive_load_unit (1, pf);'):
        self.ns, self.pf, self.header = ns, pf, header

    def table(self, kind, ns):
        row = f'"{ns * self.ns}, {(ns + 1) * self.ns}"'
        return f"{kind} (by_load) {{ values ({row}, \\\n {row}); }}\n"

    def arc(self, pin, ns=0.1, extra=""):
        delays = self.table("cell_rise", ns) + self.table("cell_fall", ns)
        edges = self.table("rise_transition", 0.05) + self.table("fall_transition", 0.05)
        return f'timing () {{ related_pin : "{pin}"; {extra}\n{delays}{edges} }}\n'

    def pin(self, name, inner=""):
        return f'pin ("{name}") {{ direction : input; capacitance : {0.01 * self.pf}; {inner} }}\n'

    def gate(self, name, area, function, *inputs, output="Y", extra=""):
        arcs = "".join(map(self.arc, inputs))
        return (
            f'cell ("{name}") {{ area : {area}; {extra}\n{"".join(map(self.pin, inputs))}'
            f'pin ("{output}") {{ direction : output; function : "{function}";\n{arcs} }} }}\n'
        )

    def flip_flop(self, name, area, *others, state='next_state : "D";', shows="S", edge="CK"):
        setup = "".join(
            f'{way}_constraint (scalar) {{ values ("{0.2 * self.ns}"); }}'
            for way in ("rise", "fall")
        )
        check = f"timing () {{ related_pin : CK; timing_type : setup_rising; {setup} }}"
        launch = self.arc("CK", 0.3, "timing_type : rising_edge;")
        return (
            f'cell ({name}) {{ area : {area}; ff (S, SN) {{ clocked_on : "{edge}"; {state} }}\n'
            f"{self.pin('CK', 'clock : true;')}{self.pin('D', check)}"
            f"{''.join(map(self.pin, others))}"
            f'pin (Q) {{ direction : output; function : "{shows}";\n{launch} }} }}\n'
        )

    def cells(self):
        return {
            "inverter": self.gate("INV", 2, "!A", "A"),
            "buffer": self.gate("BUF", 3, "A", "A"),
            "nand": self.gate("NAND", 4, "!(A B)", "A", "B"),
            "flip_flop": self.flip_flop("DFF", 20),
        }

    def text(self, **changed):
        return (
            f"/* A toy. */\nlibrary (toy) {{ delay_model : table_lookup; {self.header}\n"
            "lu_table_template (by_load) { variable_1 : input_net_transition;\n"
            "variable_2 : total_output_net_capacitance;\n"
            f'index_1 ("0, {self.ns}"); index_2 ("0, {self.pf}"); }}\n'
            f"{''.join((self.cells() | changed).values())}}}\n"
        )


@pytest.fixture(scope="session")
def toy():
    return Toy()


@pytest.fixture(scope="session")
def toy_in_picoseconds():
    return Toy(1000, 1000, 'time_unit : "1ps"; capacitive_load_unit (1, ff);')
