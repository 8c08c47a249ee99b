;; References that only a frame holds survive collections, so the stack maps are right.

(module
  (type $cell (struct (field i32) (field (ref null $cell))))
  (type $junk (array (mut i64)))

  ;; Over a hundred levels, this drops more than the heap can hold.
  (func $churn (local $n i32)
    (loop
      (drop (array.new_default $junk (i32.const 100)))
      (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 1000)))))

  ;; Each level holds two cells across the levels below it.
  (func $sum (export "sum") (param $depth i32) (result i32) (local $held (ref null $cell))
    (if (i32.eqz (local.get $depth)) (then (return (i32.const 0))))
    (local.set $held
      (struct.new $cell (local.get $depth) (struct.new $cell (i32.const 100) (ref.null $cell))))
    (call $churn)
    (call $sum (i32.sub (local.get $depth) (i32.const 1)))
    (i32.add (struct.get $cell 0 (local.get $held)))
    (i32.add (struct.get $cell 0 (struct.get $cell 1 (local.get $held))))))

(assert_return (invoke "sum" (i32.const 100)) (i32.const 15050))
