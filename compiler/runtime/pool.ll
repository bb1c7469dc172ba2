; The thread pool, the scratch arena and the timing loop. Needs only the C library.
;
; A parallel loop is cut into one share for each thread, so that a thread meets the same data on
; every call. A thread takes chunks from its own share, then from the others'. The caller works
; too, and withdraws its offer from any worker that has not yet arrived: a sleeping or descheduled
; worker delays nobody.

; state, next iteration, end, task, closure, chunk, threads, own number; then mutex and condition.
%Share = type { i64, i64, i64, ptr, ptr, i64, i64, i64, [8 x i64], [16 x i64] }
; States: 0 idle, 1 offered a job, 2 running it, 3 asleep.

; Kernels called from the main thread get the second of these, whose flag Ctrl-C raises.
@autotune_pool = global { ptr, i64 } { ptr @run, i64 0 }
@autotune_main_pool = global { ptr, i64 } { ptr @run, i64 0 }
; Set on loading. Every thread that waits for work takes turns on the cores with those that have it.
@autotune_most_threads = global i64 1
@shares = internal global [$max_threads x %Share] zeroinitializer, align 128
@busy = internal global i64 0, align 64
@workers = internal global i64 0
@arena = internal global ptr null, align 64

define internal void @run(ptr %pool, ptr %task, ptr %closure, i64 %count, i64 %wanted, i64 %each) {
start:
  %most = load i64, ptr @autotune_most_threads
  %allowed = call i64 @llvm.smin.i64(i64 %wanted, i64 %most)
  %useful = call i64 @llvm.smin.i64(i64 %count, i64 %allowed)
  %several = icmp sgt i64 %useful, 1
  br i1 %several, label %claim, label %alone
claim:
  ; While another caller has the pool, this one does its own work.
  %was_busy = atomicrmw xchg ptr @busy, i64 1 acquire
  %is_ours = icmp eq i64 %was_busy, 0
  br i1 %is_ours, label %prepare, label %alone
alone:
  call void %task(ptr %closure, i64 0, i64 %count, i64 0)
  ret void
prepare:
  %threads = call i64 @start_workers(i64 %useful)
  %chunks = mul i64 %threads, %each
  %even = udiv i64 %count, %chunks
  %chunk = call i64 @llvm.smax.i64(i64 %even, i64 1)
  br label %deal
deal:
  %dealt = phi i64 [0, %prepare], [%dealt.next, %deal]
  %begin = phi i64 [0, %prepare], [%end, %deal]
  %dealt.next = add i64 %dealt, 1
  %scaled = mul i64 %count, %dealt.next
  %end = udiv i64 %scaled, %threads
  %next.at = getelementptr %Share, ptr @shares, i64 %dealt, i32 1
  %end.at = getelementptr %Share, ptr @shares, i64 %dealt, i32 2
  %task.at = getelementptr %Share, ptr @shares, i64 %dealt, i32 3
  %closure.at = getelementptr %Share, ptr @shares, i64 %dealt, i32 4
  %chunk.at = getelementptr %Share, ptr @shares, i64 %dealt, i32 5
  %threads.at = getelementptr %Share, ptr @shares, i64 %dealt, i32 6
  store i64 %begin, ptr %next.at
  store i64 %end, ptr %end.at
  store ptr %task, ptr %task.at
  store ptr %closure, ptr %closure.at
  store i64 %chunk, ptr %chunk.at
  store i64 %threads, ptr %threads.at
  %all_dealt = icmp eq i64 %dealt.next, %threads
  br i1 %all_dealt, label %everyone, label %deal
everyone:
  call void @each_worker(ptr @offer, i64 %threads)
  call void @work(i64 0)
  call void @each_worker(ptr @await, i64 %threads)
  store atomic i64 0, ptr @busy release, align 8
  ret void
}

define internal void @each_worker(ptr %action, i64 %threads) alwaysinline {
start:
  br label %test
test:
  %number = phi i64 [1, %start], [%number.next, %act]
  %more = icmp slt i64 %number, %threads
  br i1 %more, label %act, label %done
act:
  %share = getelementptr %Share, ptr @shares, i64 %number
  call void %action(ptr %share)
  %number.next = add i64 %number, 1
  br label %test
done:
  ret void
}

define internal void @offer(ptr %share) {
  %was = atomicrmw xchg ptr %share, i64 1 acq_rel
  %asleep = icmp eq i64 %was, 3
  br i1 %asleep, label %wake, label %done
wake:
  %mutex = getelementptr %Share, ptr %share, i64 0, i32 8
  %condition = getelementptr %Share, ptr %share, i64 0, i32 9
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %done
done:
  ret void
}

define internal void @await(ptr %share) {
start:
  %withdrawn = cmpxchg ptr %share, i64 1, i64 0 acquire acquire
  br label %test
test:
  %spins = phi i64 [0, %start], [%spins.next, %wait]
  %state = load atomic i64, ptr %share acquire, align 8
  %running = icmp eq i64 %state, 2
  br i1 %running, label %wait, label %done
wait:
  %spins.next = call i64 @relax(i64 %spins)
  br label %test
done:
  ret void
}

; One step of waiting. After some microseconds it gives the core to whoever else wants it.
define internal i64 @relax(i64 %spins) {
  %briefly = icmp ult i64 %spins, 1000
  %spins.next = add i64 %spins, 1
  br i1 %briefly, label %spin, label %yield
spin:
  call void $pause
  ret i64 %spins.next
yield:
  call i32 @sched_yield()
  ret i64 %spins.next
}

define internal void @work(i64 %me) {
start:
  %task.at = getelementptr %Share, ptr @shares, i64 %me, i32 3
  %closure.at = getelementptr %Share, ptr @shares, i64 %me, i32 4
  %chunk.at = getelementptr %Share, ptr @shares, i64 %me, i32 5
  %threads.at = getelementptr %Share, ptr @shares, i64 %me, i32 6
  %task = load ptr, ptr %task.at
  %closure = load ptr, ptr %closure.at
  %chunk = load i64, ptr %chunk.at
  %threads = load i64, ptr %threads.at
  br label %visit
visit:
  %owner = phi i64 [%me, %start], [%owner.next, %onward]
  %next.at = getelementptr %Share, ptr @shares, i64 %owner, i32 1
  %end.at = getelementptr %Share, ptr @shares, i64 %owner, i32 2
  %end = load i64, ptr %end.at
  br label %peek
peek:
  ; Looking first leaves the cache line of an exhausted share with its owner.
  %next = load atomic i64, ptr %next.at monotonic, align 8
  %promising = icmp slt i64 %next, %end
  br i1 %promising, label %take, label %onward
take:
  %begin = atomicrmw add ptr %next.at, i64 %chunk monotonic
  %got = icmp slt i64 %begin, %end
  br i1 %got, label %perform, label %onward
perform:
  %reach = add i64 %begin, %chunk
  %stop = call i64 @llvm.smin.i64(i64 %reach, i64 %end)
  call void %task(ptr %closure, i64 %begin, i64 %stop, i64 %me)
  br label %peek
onward:
  %following = add i64 %owner, 1
  %wraps = icmp eq i64 %following, %threads
  %owner.next = select i1 %wraps, i64 0, i64 %following
  %round = icmp eq i64 %owner.next, %me
  br i1 %round, label %done, label %visit
done:
  ret void
}

define internal ptr @worker(ptr %share) {
start:
  %me.at = getelementptr %Share, ptr %share, i64 0, i32 7
  %mutex = getelementptr %Share, ptr %share, i64 0, i32 8
  %condition = getelementptr %Share, ptr %share, i64 0, i32 9
  %me = load i64, ptr %me.at
  br label %look
look:
  %spins = phi i64 [0, %start], [0, %join], [0, %accept], [%spins.next, %wait], [0, %woken]
  %state = load atomic i64, ptr %share monotonic, align 8
  %offered = icmp eq i64 %state, 1
  br i1 %offered, label %accept, label %wait
accept:
  %exchange = cmpxchg ptr %share, i64 1, i64 2 acquire monotonic
  %accepted = extractvalue { i64, i1 } %exchange, 1
  br i1 %accepted, label %join, label %look
join:
  call void @work(i64 %me)
  store atomic i64 0, ptr %share release, align 8
  br label %look
wait:
  ; About half a millisecond: long enough to bridge the Python between two calls.
  %spins.next = call i64 @relax(i64 %spins)
  %patient = icmp ult i64 %spins, 3000
  br i1 %patient, label %look, label %retire
retire:
  call i32 @pthread_mutex_lock(ptr %mutex)
  %retired = cmpxchg ptr %share, i64 0, i64 3 acq_rel acquire
  br label %doze
doze:
  %now = load atomic i64, ptr %share acquire, align 8
  %asleep = icmp eq i64 %now, 3
  br i1 %asleep, label %sleep, label %woken
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %doze
woken:
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %look
}

; Returns how many threads there are to work with, the caller included: fewer than wanted if the
; system refuses to start more.
define internal i64 @start_workers(i64 %wanted) {
start:
  %handle = alloca i64
  br label %test
test:
  %workers = load i64, ptr @workers
  %threads = add i64 %workers, 1
  %enough = icmp sge i64 %threads, %wanted
  br i1 %enough, label %done, label %create
create:
  %share = getelementptr %Share, ptr @shares, i64 %threads
  %me.at = getelementptr %Share, ptr %share, i64 0, i32 7
  %mutex = getelementptr %Share, ptr %share, i64 0, i32 8
  %condition = getelementptr %Share, ptr %share, i64 0, i32 9
  store i64 0, ptr %share
  store i64 %threads, ptr %me.at
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %share)
  %created = icmp eq i32 %error, 0
  br i1 %created, label %note, label %done
note:
  store i64 %threads, ptr @workers
  br label %test
done:
  %result = call i64 @llvm.smin.i64(i64 %threads, i64 %wanted)
  ret i64 %result
}

; A forked child has none of its parent's threads.
define void @autotune_forget_threads() {
  store i64 0, ptr @workers
  store i64 0, ptr @busy
  ret void
}

; The arena keeps one block between calls, so that scratch is warm and costs no page faults. A
; block's first cache line holds its size. Returns null if there is no memory.
define ptr @autotune_take_scratch(i64 %size) {
  %kept = atomicrmw xchg ptr @arena, ptr null acquire
  %none = icmp eq ptr %kept, null
  br i1 %none, label %allocate, label %measure
measure:
  %capacity = load i64, ptr %kept
  %fits = icmp uge i64 %capacity, %size
  br i1 %fits, label %done, label %allocate
allocate:
  call void @free(ptr %kept)
  %total = add i64 %size, 64
  %fresh = call ptr @aligned_alloc(i64 64, i64 %total)
  %failed = icmp eq ptr %fresh, null
  br i1 %failed, label %fail, label %stamp
stamp:
  store i64 %size, ptr %fresh
  br label %done
done:
  %block = phi ptr [%kept, %measure], [%fresh, %stamp]
  %scratch = getelementptr i8, ptr %block, i64 64
  ret ptr %scratch
fail:
  ret ptr null
}

; Blocks over 256 MiB go back to the system.
define void @autotune_return_scratch(ptr %scratch) {
start:
  %block = getelementptr i8, ptr %scratch, i64 -64
  %capacity = load i64, ptr %block
  %huge = icmp ugt i64 %capacity, 268435456
  br i1 %huge, label %done, label %keep
keep:
  %displaced = atomicrmw xchg ptr @arena, ptr %block acq_rel
  br label %done
done:
  %unwanted = phi ptr [%block, %start], [%displaced, %keep]
  call void @free(ptr %unwanted)
  ret void
}

; Calls a kernel `times` times, at least once, so that timing leaves out the cost of Python.
define i32 @autotune_repeat(ptr %kernel, ptr %buffers, ptr %scratch, i64 %times) {
start:
  br label %again
again:
  %left = phi i64 [%times, %start], [%left.next, %again]
  %status = call i32 %kernel(ptr %buffers, ptr %scratch, ptr @autotune_pool)
  %left.next = sub i64 %left, 1
  %more = icmp sgt i64 %left.next, 0
  br i1 %more, label %again, label %done
done:
  ret i32 %status
}

declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @sched_yield()
