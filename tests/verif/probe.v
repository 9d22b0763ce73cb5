// A bus master with the engine's ports that measures a memory, and breaks bus rules on request.
// A write to COMMAND sends BURSTS equal bursts; the interrupt rises when all are answered.
module probe (
    input clk, rst, output irq,
    input [11:0] s_axil_awaddr, s_axil_araddr, input [2:0] s_axil_awprot, s_axil_arprot,
    input s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready,
    input [31:0] s_axil_wdata, input [3:0] s_axil_wstrb,
    output s_axil_awready, s_axil_wready, s_axil_arready,
    output reg s_axil_bvalid, s_axil_rvalid, output reg [31:0] s_axil_rdata,
    output [1:0] s_axil_bresp, s_axil_rresp,
    output [0:0] m_axi_awid, m_axi_arid, output [63:0] m_axi_awaddr, m_axi_araddr,
    output [7:0] m_axi_awlen, m_axi_arlen, output [1:0] m_axi_awburst, m_axi_arburst,
    output [2:0] m_axi_awsize, m_axi_arsize, m_axi_awprot, m_axi_arprot,
    output [3:0] m_axi_awcache, m_axi_arcache, m_axi_wstrb, output [31:0] m_axi_wdata,
    output m_axi_awlock, m_axi_arlock, m_axi_awvalid, m_axi_arvalid,
    output m_axi_wvalid, m_axi_wlast, m_axi_bready, m_axi_rready,
    input m_axi_awready, m_axi_wready, m_axi_bvalid, m_axi_arready, m_axi_rvalid, m_axi_rlast,
    input [0:0] m_axi_bid, m_axi_rid, input [1:0] m_axi_bresp, m_axi_rresp,
    input [31:0] m_axi_rdata
);
    localparam ADDRESS_LOW = 0, ADDRESS_HIGH = 1, BEATS = 2, BURSTS = 3, FAULT = 4, COMMAND = 5,
               CYCLES = 6, SUM = 7, RESPONSE = 8;
    localparam READ = 1, WRITE = 2;
    localparam WOBBLE = 1, WITHDRAW = 2, NO_LAST = 3, EARLY_LAST = 4, NARROW = 5, UNKNOWN = 6;

    reg [31:0] register [0:15];
    reg [31:0] asked, sent, beat, answered;
    integer index;

    wire [31:0] fault = register[FAULT], bursts = register[BURSTS], beats = register[BEATS];
    wire odd = register[CYCLES][0], last = beat == beats - 1;
    wire reading = register[COMMAND] == READ, writing = register[COMMAND] == WRITE;
    wire asking = asked != bursts && !(fault == WITHDRAW && odd);
    assign irq = (reading || writing) && answered == bursts;

    assign {m_axi_awaddr, m_axi_araddr} = {2{register[ADDRESS_HIGH], register[ADDRESS_LOW]}};
    assign {m_axi_awlen, m_axi_arlen} = {2{beats[7:0] - 8'd1}};
    assign {m_axi_awsize, m_axi_arsize} = {2{fault == NARROW ? 3'd1 : 3'd2}};
    assign {m_axi_awcache, m_axi_arcache} = fault == UNKNOWN ? 8'bx : {8{fault == WOBBLE && odd}};
    assign {m_axi_awburst, m_axi_arburst} = 4'b0101;
    assign {m_axi_awid, m_axi_arid, m_axi_awlock, m_axi_arlock, m_axi_awprot, m_axi_arprot} = 0;
    assign m_axi_arvalid = reading && asking, m_axi_awvalid = writing && asking;
    assign m_axi_wvalid = writing && sent != bursts;
    assign m_axi_wdata = {4{beat[7:0]}}, m_axi_wstrb = 4'b1011;
    assign m_axi_wlast = fault == EARLY_LAST || (last && fault != NO_LAST);
    assign m_axi_rready = 1, m_axi_bready = 1;

    assign s_axil_awready = s_axil_awvalid && s_axil_wvalid && !s_axil_bvalid;
    assign s_axil_wready = s_axil_awready, s_axil_arready = !s_axil_rvalid;
    assign s_axil_bresp = 0, s_axil_rresp = 0;

    always @(posedge clk) begin
        if ((reading || writing) && !irq) register[CYCLES] <= register[CYCLES] + 1;
        if (m_axi_arvalid && m_axi_arready || m_axi_awvalid && m_axi_awready) asked <= asked + 1;
        if (m_axi_wvalid && m_axi_wready) begin
            beat <= last ? 0 : beat + 1;
            if (last) sent <= sent + 1;
        end
        if (m_axi_rvalid) register[SUM] <= register[SUM] + m_axi_rdata;
        if (m_axi_rvalid) register[RESPONSE] <= register[RESPONSE] | {30'd0, m_axi_rresp};
        if (m_axi_bvalid) register[RESPONSE] <= register[RESPONSE] | {30'd0, m_axi_bresp};
        if (m_axi_rvalid && m_axi_rlast || m_axi_bvalid) answered <= answered + 1;

        if (s_axil_bready) s_axil_bvalid <= 0;
        if (s_axil_rready) s_axil_rvalid <= 0;
        if (s_axil_arvalid && s_axil_arready)
            {s_axil_rvalid, s_axil_rdata} <= {1'b1, register[s_axil_araddr[5:2]]};
        if (s_axil_awready) {s_axil_bvalid, register[s_axil_awaddr[5:2]]} <= {1'b1, s_axil_wdata};
        if (rst || s_axil_awready && s_axil_awaddr[5:2] == COMMAND) begin
            {asked, sent, beat, answered} <= 0;
            {register[CYCLES], register[SUM], register[RESPONSE]} <= 0;
        end
        if (rst) begin
            {s_axil_bvalid, s_axil_rvalid, s_axil_rdata} <= 0;
            for (index = 0; index <= COMMAND; index = index + 1) register[index] <= 0;
        end
    end
endmodule
