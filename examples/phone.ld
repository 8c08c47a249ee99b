/* For ld.lld: a library in the shape that a phone's DSP loads. docs/phone.md has the command. */
PHDRS {
    code PT_LOAD FILEHDR PHDRS FLAGS(5);
    data PT_LOAD FLAGS(6);
    dynamic PT_DYNAMIC;
}
SECTIONS {
    . = SIZEOF_HEADERS;
    .hash : { *(.hash) } :code
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .rela.dyn : { *(.rela.dyn) }
    .rela.plt : { *(.rela.plt) }
    .plt : { *(.plt) }
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .eh_frame : { *(.eh_frame) }

    . = ALIGN(4096);
    /* ld.lld has no option for DT_HEXAGON_VER. */
    .dynamic : { LONG(0x70000001) LONG(3) *(.dynamic) } :data :dynamic
    .got : { *(.got .got.plt) } :data
    .data : { *(.data .data.*) }
    .bss : { *(.bss .bss.*) }
}
