(module
  (memory 1)
  (func (export "spin") (loop (br 0)))
  ;; Grows a page at a time, marks each, and sums the marks.
  (func (export "grow") (param $pages i32) (result i32) (local $page i32) (local $sum i32)
    (loop
      (local.set $page (memory.grow (i32.const 1)))
      (if (i32.lt_s (local.get $page) (i32.const 0)) (then (return (i32.const -1))))
      (i32.store offset=65532 (i32.shl (local.get $page) (i32.const 16)) (i32.const 3))
      (br_if 0 (i32.lt_u (local.get $page) (local.get $pages))))
    (loop
      (local.set $sum (i32.add (local.get $sum) (i32.load offset=65532 (i32.shl (local.get $page) (i32.const 16)))))
      (br_if 0 (local.tee $page (i32.sub (local.get $page) (i32.const 1)))))
    (local.get $sum)))
