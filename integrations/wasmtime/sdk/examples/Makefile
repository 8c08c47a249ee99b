# `make` builds the C examples, and `make run` runs them under QEMU. `make run-rust` does both for the Rust one.

CC = ../bin/hexagon-cc
QEMU = qemu-hexagon
# These must match the engine's configuration.
COMPILE = ../bin/wasmtime-hexagon compile -W fuel=1,epoch-interruption
SHARED = tour.c timer.c

all: build/linux build/linux.cwasm build/bare

run: all
	$(QEMU) build/linux build/linux.cwasm
	$(QEMU) build/bare

run-rust: build/linux.cwasm
	cd rust && ../../bin/hexagon-cargo build --release
	$(QEMU) rust/target/hexagon-unknown-linux-musl/release/embed build/linux.cwasm

build:
	mkdir $@

build/linux.cwasm: guest.wat | build
	$(COMPILE) $< -o $@

build/bare.cwasm: guest.wat | build
	$(COMPILE) --target hexagon-unknown-none-elf $< -o $@

build/linux: linux/main.c $(SHARED) tour.h | build
	$(CC) -I../linux/include $(filter %.c,$^) ../linux/lib/libwasmtime.a -lunwind -static -s -o $@

build/bare: bare/main.c bare/platform.c $(SHARED) tour.h build/bare.cwasm
	$(CC) -std=gnu23 -I../bare/include --embed-dir=build $(filter %.c,$^) ../bare/lib/libwasmtime.a -static -s -o $@

.PHONY: all run run-rust
