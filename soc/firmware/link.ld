/* The program lies at the start of the DRAM, ahead of the image. */
ENTRY(start)

SECTIONS
{
    . = DRAM_BASE;
    .text : { KEEP(*(.start)) *(.text*) *(.rodata* .srodata*) }
    .data : { *(.data* .sdata* .bss* .sbss*) }
    /DISCARD/ : { *(.eh_frame*) }
}

ASSERT(SIZEOF(.data) == 0, "the start-up code sets up no variables")
ASSERT(DRAM_BASE + SIZEOF(.text) <= IMAGE_BASE - 4, "the firmware runs into its CRC")
