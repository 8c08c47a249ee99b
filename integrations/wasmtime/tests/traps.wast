;; Each fault gives the right trap and the right backtrace, and leaves the instance usable.
;; A frame is a function's name and the offset in its body, as Wasmtime's interpreter reports it.

(module
  (type $binary (func (param i32 i32) (result i32)))
  (memory 1 2)
  (table 16 funcref)
  (elem (i32.const 0) $load $load_far $store $store_vector $divide $remainder64 $convert $stop
    $indirect $tail $fill $sum $other_type)
  (global $calls (mut i32) (i32.const 0))

  (func $load (type $binary) (i32.add (i32.load (local.get 0)) (i32.load offset=4 (local.get 1))))
  (func $load_far (type $binary) (i32.load offset=0xfffffff0 (local.get 0)))
  (func $store (type $binary)
    (i32.store (i32.const 8) (local.get 1))
    (i64.store (local.get 0) (i64.const -1))
    (i32.store (i32.const 12) (local.get 1))
    (local.get 1))
  (func $store_vector (type $binary) (v128.store (local.get 0) (v128.const i64x2 -1 -1)) (i32.const 0))
  (func $divide (type $binary) (i32.div_s (local.get 0) (local.get 1)))
  (func $remainder64 (type $binary)
    (i32.wrap_i64 (i64.rem_u (i64.extend_i32_u (local.get 0)) (i64.extend_i32_u (local.get 1)))))
  (func $convert (type $binary) (i32.trunc_f32_s (f32.reinterpret_i32 (local.get 0))))
  (func $stop (type $binary) (if (local.get 0) (then unreachable)) (local.get 1))
  (func $indirect (type $binary)
    (call_indirect (type $binary) (i32.const 6) (i32.const 3) (local.get 0)))
  (func $tail (type $binary) (return_call $divide (local.get 0) (local.get 1)))
  (func $fill (type $binary) (memory.fill (local.get 0) (i32.const 1) (local.get 1)) (i32.const 0))
  ;; Stores 1, 2, 3... in as many words as it is told to.
  (func $sum (type $binary) (local $n i32)
    (loop
      (i32.store (local.get 0) (local.tee $n (i32.add (local.get $n) (i32.const 1))))
      (local.set 0 (i32.add (local.get 0) (i32.const 4)))
      (br_if 0 (i32.lt_u (local.get $n) (local.get 1))))
    (local.get $n))
  (func $other_type)

  (func $middle (param i32 i32 i32) (result i32)
    (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
    (i32.add (call_indirect (type $binary) (local.get 1) (local.get 2) (local.get 0)) (i32.const 0)))
  (func $outer (export "call") (param i32 i32 i32) (result i32)
    (call $middle (local.get 0) (local.get 1) (local.get 2)))

  (func $recurse (export "recurse") (param i32) (result i32)
    (if (result i32) (local.get 0)
      (then (i32.add (call $recurse (i32.sub (local.get 0) (i32.const 1))) (i32.const 1)))
      (else (i32.const 0))))
  (func (export "peek") (param i32) (result i32) (i32.load (local.get 0)))
  (func (export "grow") (result i32) (memory.grow (i32.const 1)))
  (func (export "calls") (result i32) (global.get $calls)))

;; Loads: just past the end, straddling it, in the reservation, beyond it, and wrapping around.
(assert_trap (invoke "call" (i32.const 0) (i32.const 65536) (i32.const 0))
  "out of bounds memory access in load+3, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 0) (i32.const 0) (i32.const 65529))
  "out of bounds memory access in load+8, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 0) (i32.const 0x1000000) (i32.const 0))
  "out of bounds memory access in load+3, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 0) (i32.const 0) (i32.const 0x80000000))
  "out of bounds memory access in load+8, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 0) (i32.const 0) (i32.const -4))
  "out of bounds memory access in load+8, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 1) (i32.const 16) (i32.const 0))
  "out of bounds memory access in load_far+3, middle+14, outer+7.")

;; What comes before a trapping store happens. The store itself, and what follows, do not.
(assert_trap (invoke "call" (i32.const 2) (i32.const 65531) (i32.const 7))
  "out of bounds memory access in store+12, middle+14, outer+7.")
(assert_return (invoke "peek" (i32.const 8)) (i32.const 7))
(assert_return (invoke "peek" (i32.const 12)) (i32.const 0))
(assert_trap (invoke "call" (i32.const 3) (i32.const 65528) (i32.const 0))
  "out of bounds memory access in store_vector+21, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 3) (i32.const 65521) (i32.const 0))
  "out of bounds memory access in store_vector+21, middle+14, outer+7.")
(assert_return (invoke "peek" (i32.const 65528)) (i32.const 0))
(assert_return (invoke "peek" (i32.const 65532)) (i32.const 0))
(assert_trap (invoke "call" (i32.const 10) (i32.const 65000) (i32.const 1000))
  "out of bounds memory access in fill+7, middle+14, outer+7.")

;; A loop gets as far as the iteration that traps, aligned or not.
(assert_trap (invoke "call" (i32.const 11) (i32.const 65496) (i32.const 100))
  "out of bounds memory access in sum+14, middle+14, outer+7.")
(assert_return (invoke "peek" (i32.const 65532)) (i32.const 10))
(assert_trap (invoke "call" (i32.const 11) (i32.const 65457) (i32.const 100))
  "out of bounds memory access in sum+14, middle+14, outer+7.")
(assert_return (invoke "peek" (i32.const 65529)) (i32.const 19))

;; Arithmetic, and `unreachable`.
(assert_trap (invoke "call" (i32.const 4) (i32.const 1) (i32.const 0))
  "integer divide by zero in divide+5, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 4) (i32.const 0x80000000) (i32.const -1))
  "integer overflow in divide+5, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 5) (i32.const 1) (i32.const 0))
  "integer divide by zero in remainder64+7, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 6) (i32.const 0x7fc00000) (i32.const 0))
  "invalid conversion to integer in convert+4, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 6) (i32.const 0x4f000000) (i32.const 0))
  "integer overflow in convert+4, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 7) (i32.const 1) (i32.const 0))
  "wasm `unreachable` instruction executed in stop+3, middle+14, outer+7.")

;; Indirect calls: a wrong type, a null entry, and no entry.
(assert_trap (invoke "call" (i32.const 8) (i32.const 12) (i32.const 0))
  "indirect call type mismatch in indirect+7, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 8) (i32.const 13) (i32.const 0))
  "uninitialized element in indirect+7, middle+14, outer+7.")
(assert_trap (invoke "call" (i32.const 8) (i32.const 16) (i32.const 0))
  "undefined element: out of bounds table access in indirect+7, middle+14, outer+7.")

;; A tail call leaves no frame.
(assert_trap (invoke "call" (i32.const 9) (i32.const 1) (i32.const 0))
  "integer divide by zero in divide+5, middle+14, outer+7.")

(assert_exhaustion (invoke "recurse" (i32.const -1)) "call stack exhausted in recurse+")
(assert_exhaustion (invoke "recurse" (i32.const -1)) ", recurse+10, recurse+10, recurse+10")

;; Everything still works.
(assert_return (invoke "calls") (i32.const 22))
(assert_return (invoke "recurse" (i32.const 1000)) (i32.const 1000))
(assert_return (invoke "call" (i32.const 8) (i32.const 4) (i32.const 0)) (i32.const 2))
(assert_return (invoke "grow") (i32.const 1))
(assert_return (invoke "call" (i32.const 0) (i32.const 65536) (i32.const 4)) (i32.const 7))

;; Accesses that can share a packet, of which either or both fault, in the reservation or beyond it.
(module
  (memory 1)
  (func (export "two") (param i32 i32) (result i32)
    (i32.add (i32.load8_u (local.get 0)) (i32.load8_u (local.get 1))))
  (func (export "copy") (param i32 i32) (i32.store8 (local.get 1) (i32.load8_u (local.get 0)))))
(assert_trap (invoke "two" (i32.const 0) (i32.const 0x10000)) "out of bounds memory access")
(assert_trap (invoke "two" (i32.const 0x10000) (i32.const 0)) "out of bounds memory access")
(assert_trap (invoke "two" (i32.const 0x10000) (i32.const 0x20000)) "out of bounds memory access")
(assert_trap (invoke "two" (i32.const 0x10000) (i32.const 0x80000000)) "out of bounds memory access")
(assert_trap (invoke "two" (i32.const 0x80000000) (i32.const 0x10000)) "out of bounds memory access")
(assert_trap (invoke "two" (i32.const 0x80000000) (i32.const 0xc0000000)) "out of bounds memory access")
(assert_trap (invoke "copy" (i32.const 0) (i32.const 0x10000)) "out of bounds memory access")
(assert_trap (invoke "copy" (i32.const 0x10000) (i32.const 0)) "out of bounds memory access")
(assert_trap (invoke "copy" (i32.const 0x10000) (i32.const 0x20000)) "out of bounds memory access")
(assert_trap (invoke "copy" (i32.const 0x10000) (i32.const 0x80000000)) "out of bounds memory access")
(assert_trap (invoke "copy" (i32.const 0x80000000) (i32.const 0x10000)) "out of bounds memory access")
(assert_trap (invoke "copy" (i32.const 0x80000000) (i32.const 0xc0000000)) "out of bounds memory access")
