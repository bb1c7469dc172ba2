; What an exported kernel adds to the thread pool's code. Every object has a copy of both, of which
; only this first function is seen from outside. It is weak, so a program ends up with one pool.

@has_started = internal global i32 0

define weak i32 @$run(ptr %kernel, ptr %buffers, i64 %size) {
start:
  call i32 @pthread_once(ptr @has_started, ptr @start)
  %needs_scratch = icmp ne i64 %size, 0
  br i1 %needs_scratch, label %take, label %without
without:
  %plain = call i32 %kernel(ptr %buffers, ptr null, ptr @autotune_pool)
  ret i32 %plain
take:
  %scratch = call ptr @autotune_take_scratch(i64 %size)
  %refused = icmp eq ptr %scratch, null
  br i1 %refused, label %fail, label %with
with:
  %status = call i32 %kernel(ptr %buffers, ptr %scratch, ptr @autotune_pool)
  call void @autotune_return_scratch(ptr %scratch)
  ret i32 %status
fail:
  ret i32 $out_of_memory
}

define internal void @start() {
  %cpus = call i32 @get_nprocs()
  %wide = sext i32 %cpus to i64
  %most = shl i64 %wide, 1
  store i64 %most, ptr @autotune_most_threads
  call i32 @pthread_atfork(ptr null, ptr null, ptr @autotune_forget_threads)
  ret void
}

declare i32 @get_nprocs()
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @pthread_once(ptr, ptr)
