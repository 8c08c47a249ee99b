;; What the examples run.
(module
  (import "host" "log" (func $log (param $text i32) (param $length i32)))
  (memory (export "memory") 1)

  ;; Turns the text to capitals where it lies, and hands it to the host.
  (func (export "shout") (param $text i32) (param $length i32) (local $at i32) (local $letter i32)
    (local.set $at (local.get $text))
    (block $done
      (loop $next
        (br_if $done (i32.eq (local.get $at) (i32.add (local.get $text) (local.get $length))))
        (local.set $letter (i32.load8_u (local.get $at)))
        (if (i32.lt_u (i32.sub (local.get $letter) (i32.const 0x61)) (i32.const 26))
          (then (i32.store8 (local.get $at) (i32.sub (local.get $letter) (i32.const 32)))))
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (br $next)))
    (call $log (local.get $text) (local.get $length)))

  (func (export "spin") (loop $again (br $again))))
