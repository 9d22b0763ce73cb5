// The ECP5 multiplier with its input and output registers on CLK0, the only way it is used.
`define BUS18(x) x``17, x``16, x``15, x``14, x``13, x``12, x``11, x``10, x``9, \
    x``8, x``7, x``6, x``5, x``4, x``3, x``2, x``1, x``0
`define PRODUCT P35, P34, P33, P32, P31, P30, P29, P28, P27, P26, P25, P24, P23, P22, P21, P20, \
    P19, P18, `BUS18(P)

module MULT18X18D #(
    parameter REG_INPUTA_CLK = "NONE", REG_INPUTB_CLK = "NONE", REG_OUTPUT_CLK = "NONE"
) (
    input CLK0, CE0, RST0, SIGNEDA, SIGNEDB, SOURCEA, SOURCEB, `BUS18(A), `BUS18(B),
    output `PRODUCT
);
  wire supported = REG_INPUTA_CLK == "CLK0" && REG_INPUTB_CLK == "CLK0"
      && REG_OUTPUT_CLK == "CLK0" && CE0 && !RST0 && !SOURCEA && !SOURCEB;
  reg signed [18:0] a, b;
  reg signed [35:0] p;
  always @(posedge CLK0) begin
    a <= {SIGNEDA & A17, `BUS18(A)};
    b <= {SIGNEDB & B17, `BUS18(B)};
    p <= a * b;
  end
  assign {`PRODUCT} = supported ? p : 36'bx;
endmodule
