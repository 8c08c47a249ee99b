(module
  (global $state (export "state") (mut i32) (i32.const 0))
  (func (export "main") (param $done i32)
    (global.set $state (i32.const 1234567))
    (if (local.get $done) (then (global.set $state (i32.const 7654321)) (return)))
    (loop (br 0))))
