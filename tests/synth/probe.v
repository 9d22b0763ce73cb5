// A design whose cost is known block by block.
module probe(input clk, input [7:0] a, input [7:0] b, input [15:0] w, input write,
             output [15:0] read, output [47:0] count, output [3:0] parity);
  wire [15:0] product;
  probe_multiplier multiplier(clk, a, b, product);
  probe_store store(clk, write, a, b, product, read);
  probe_group group(clk, write, w, count, parity);
endmodule

module probe_multiplier(input clk, input [7:0] a, input [7:0] b, output reg [15:0] product);
  always @(posedge clk) product <= a * b;
endmodule

module probe_store(input clk, input write, input [7:0] to, input [7:0] from, input [15:0] data,
                   output reg [15:0] read);
  (* no_rw_check *) reg [15:0] words [0:255];
  always @(posedge clk) begin
    if (write) words[to] <= data;
    read <= words[from];
  end
endmodule

module probe_group(input clk, input enable, input [15:0] w, output [47:0] count, output [3:0] parity);
  probe_counter counter(clk, enable, count);
  probe_parity checks(clk, w, parity);
endmodule

module probe_counter(input clk, input enable, output reg [47:0] total);
  always @(posedge clk) if (enable) total <= total + {total[23:0], total[47:25], 1'b1};
endmodule

module probe_parity(input clk, input [15:0] w, output reg [3:0] parity);
  always @(posedge clk) parity <= {^w[15:12], ^w[11:8], ^w[7:4], ^w[3:0]};
endmodule
