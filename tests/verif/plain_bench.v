// A bench as an integrator would write it, in Verilog-2005 with no cocotb. It loads memory.hex,
// makes the register writes in writes.hex, waits for the interrupt and saves the memory in
// result.hex. It prints FAIL if an output is ever X or Z after reset.
module plain_bench;
    parameter WORDS = 1, WRITES = 1, BYTES = 16;

    reg clk = 0, rst = 1;
    always #5 clk = !clk;

    reg [8*BYTES-1:0] memory [0:WORDS-1];
    reg [43:0] writes [0:WRITES-1];  // offset and value

    reg [43:0] register_write = 0;
    reg s_awvalid = 0, s_wvalid = 0;
    wire irq, s_awready, s_wready, s_bvalid, s_arready, s_rvalid;
    wire [1:0] s_bresp, s_rresp;
    wire [31:0] s_rdata;

    reg [31:0] read_word = 0, write_word = 0;
    reg [8:0] read_beats = 0;
    reg writing = 0, bvalid = 0;
    wire [31:0] araddr, awaddr;
    wire [8*BYTES-1:0] wdata;
    wire [7:0] arlen, awlen;
    wire [BYTES-1:0] wstrb;
    wire [13:0] ar, aw;
    wire arvalid, awvalid, wvalid, wlast, rready, bready;

    fiberloom engine (
        .clk(clk), .rst(rst), .irq(irq),
        .s_axil_awaddr(register_write[43:32]), .s_axil_awprot(3'd0), .s_axil_awvalid(s_awvalid),
        .s_axil_awready(s_awready), .s_axil_wdata(register_write[31:0]), .s_axil_wstrb(4'hf),
        .s_axil_wvalid(s_wvalid), .s_axil_wready(s_wready), .s_axil_bresp(s_bresp),
        .s_axil_bvalid(s_bvalid), .s_axil_bready(1'b1), .s_axil_araddr(12'd0),
        .s_axil_arprot(3'd0), .s_axil_arvalid(1'b0), .s_axil_arready(s_arready),
        .s_axil_rdata(s_rdata), .s_axil_rresp(s_rresp), .s_axil_rvalid(s_rvalid),
        .s_axil_rready(1'b1),
        .m_axi_awaddr(awaddr), .m_axi_awlen(awlen), .m_axi_awvalid(awvalid),
        .m_axi_awready(!writing && !bvalid), .m_axi_awid(aw[0]), .m_axi_awsize(aw[3:1]),
        .m_axi_awburst(aw[5:4]), .m_axi_awlock(aw[6]), .m_axi_awcache(aw[10:7]),
        .m_axi_awprot(aw[13:11]),
        .m_axi_wdata(wdata), .m_axi_wstrb(wstrb), .m_axi_wlast(wlast), .m_axi_wvalid(wvalid),
        .m_axi_wready(writing), .m_axi_bid(1'b0), .m_axi_bresp(2'd0), .m_axi_bvalid(bvalid),
        .m_axi_bready(bready),
        .m_axi_araddr(araddr), .m_axi_arlen(arlen), .m_axi_arvalid(arvalid),
        .m_axi_arready(read_beats == 0), .m_axi_arid(ar[0]), .m_axi_arsize(ar[3:1]),
        .m_axi_arburst(ar[5:4]), .m_axi_arlock(ar[6]), .m_axi_arcache(ar[10:7]),
        .m_axi_arprot(ar[13:11]),
        .m_axi_rid(1'b0), .m_axi_rdata(memory[read_word]), .m_axi_rresp(2'd0),
        .m_axi_rlast(read_beats == 1), .m_axi_rvalid(read_beats != 0), .m_axi_rready(rready)
    );

    wire parity = ^{irq, s_awready, s_wready, s_bvalid, s_bresp, s_arready, s_rvalid, s_rresp,
                    s_rdata, araddr, arlen, arvalid, ar, awaddr, awlen, awvalid, aw, wdata, wstrb,
                    wlast, wvalid, rready, bready};
    integer lane;

    always @(posedge clk) if (!rst) begin
        if (parity === 1'bx) begin
            $display("FAIL: an output is X or Z at %0t", $time);
            $finish;
        end
        if (s_awready) s_awvalid <= 0;
        if (s_wready) s_wvalid <= 0;

        if (read_beats == 0 && arvalid) {read_word, read_beats} <= {araddr / BYTES, arlen + 9'd1};
        if (read_beats != 0 && rready)
            {read_word, read_beats} <= {read_word + 32'd1, read_beats - 9'd1};

        if (bready) bvalid <= 0;
        if (!writing && !bvalid && awvalid) {writing, write_word} <= {1'b1, awaddr / BYTES};
        if (writing && wvalid) begin
            for (lane = 0; lane < BYTES; lane = lane + 1)
                if (wstrb[lane]) memory[write_word][8*lane +: 8] <= wdata[8*lane +: 8];
            {writing, bvalid, write_word} <= {!wlast, wlast, write_word + 32'd1};
        end
    end

    integer index;
    initial begin
        $readmemh("memory.hex", memory);
        $readmemh("writes.hex", writes);
        repeat (2) @(negedge clk);
        rst = 0;
        repeat (600) @(negedge clk);  // the engine clears its accumulators
        for (index = 0; index < WRITES; index = index + 1) begin
            {register_write, s_awvalid, s_wvalid} = {writes[index], 2'b11};
            wait (s_bvalid);
            repeat (2) @(negedge clk);
        end
        wait (irq);
        $writememh("result.hex", memory);
        $display("PASS");
        $finish;
    end

    initial begin
        #1000000 $display("FAIL: no interrupt");
        $finish;
    end
endmodule
