;; A store must survive if all that sees it is a call or a trap on the way to a loop with no exit.

(module
  (memory 1)
  (global $state (mut i32) (i32.const 0))
  (global $seen (mut i32) (i32.const 0))

  (func $report_global (global.set $seen (global.get $state)) (unreachable))
  (func $report_memory (global.set $seen (i32.load8_u (i32.const 8))) (unreachable))

  (func (export "global_then_call") (param $done i32)
    (global.set $state (i32.const 11))
    (if (local.get $done) (then (global.set $state (i32.const 99)) (return)))
    (call $report_global)
    (loop (br 0)))

  (func (export "memory_then_call") (param $done i32)
    (i32.store8 (i32.const 8) (i32.const 22))
    (if (local.get $done) (then (i32.store8 (i32.const 8) (i32.const 99)) (return)))
    (call $report_memory)
    (loop (br 0)))

  (func (export "global_then_trap") (param $done i32) (param $divisor i32)
    (global.set $state (i32.const 33))
    (if (local.get $done) (then (global.set $state (i32.const 99)) (return)))
    (loop
      (i32.store8 (i32.const 0) (i32.div_u (i32.const 1) (local.get $divisor)))
      (br 0)))

  (func (export "seen") (result i32) (global.get $seen))
  (func (export "state") (result i32) (global.get $state)))

(assert_trap (invoke "global_then_call" (i32.const 0)) "unreachable")
(assert_return (invoke "seen") (i32.const 11))
(assert_trap (invoke "memory_then_call" (i32.const 0)) "unreachable")
(assert_return (invoke "seen") (i32.const 22))
(assert_trap (invoke "global_then_trap" (i32.const 0) (i32.const 0)) "integer divide by zero")
(assert_return (invoke "state") (i32.const 33))
(assert_return (invoke "global_then_call" (i32.const 1)))
(assert_return (invoke "state") (i32.const 99))
