;; Two threads count together, and one sleeps until the other wakes it.

(module $shared (memory (export "memory") 1 2 shared))

(thread $waiter (shared (module $shared))
  (register "common" $shared)
  (module
    (import "common" "memory" (memory 1 2 shared))
    (func (export "run") (result i32) (local $n i32)
      (loop
        (drop (i32.atomic.rmw.add (i32.const 8) (i32.const 1)))
        (br_if 0 (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 1000))))
      (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const -1)))
    ;; The other thread has grown the memory by now.
    (func (export "beyond") (result i32) (i32.load (i32.const 65536))))
  (assert_return (invoke "run") (i32.const 0))
  (assert_return (invoke "beyond") (i32.const 77)))

(thread $waker (shared (module $shared))
  (register "common" $shared)
  (module
    (import "common" "memory" (memory 1 2 shared))
    (func (export "run") (local $n i32)
      (loop
        (drop (i32.atomic.rmw.add (i32.const 8) (i32.const 1)))
        (br_if 0 (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 1000))))
      (drop (memory.grow (i32.const 1)))
      (i32.store (i32.const 65536) (i32.const 77))
      (loop (br_if 0 (i32.eqz (memory.atomic.notify (i32.const 0) (i32.const 1)))))))
  (assert_return (invoke "run")))

(wait $waiter)
(wait $waker)

(register "common" $shared)
(module
  (import "common" "memory" (memory 1 2 shared))
  (func (export "count") (result i32) (i32.atomic.load (i32.const 8)))
  (func (export "nap") (result i32) (memory.atomic.wait64 (i32.const 16) (i64.const 0) (i64.const 20000000))))
(assert_return (invoke "count") (i32.const 2000))
(assert_return (invoke "nap") (i32.const 2))
