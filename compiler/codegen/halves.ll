; Conversions of float16 for an x86 CPU that has no instruction for them. LLVM calls these by name,
; and the C library does not have them.

@llvm.compiler.used = appending global [2 x ptr] [ptr @__extendhfsf2, ptr @__truncsfhf2], section "llvm.metadata"

define internal float @__extendhfsf2(half %x) nounwind {
  %short = bitcast half %x to i16
  %bits = sext i16 %short to i32
  %sign = and i32 %bits, u0x80000000
  %magnitude = and i32 %bits, u0x7FFF
  ; With the fields in place, only the exponent's bias is wrong, by a factor of 2**112.
  %aligned = shl i32 %magnitude, 13
  %tiny = bitcast i32 %aligned to float
  %scaled = fmul float %tiny, 0x46F0000000000000
  %finite = bitcast float %scaled to i32
  %is_special = icmp uge i32 %magnitude, u0x7C00
  %special = or i32 %aligned, u0x7F800000
  %unsigned = select i1 %is_special, i32 %special, i32 %finite
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define internal half @__truncsfhf2(float %x) nounwind {
  %bits = bitcast float %x to i32
  %magnitude = and i32 %bits, u0x7FFFFFFF
  ; A normal result: add just under half a unit, or just half if that makes it even.
  %kept = lshr i32 %magnitude, 13
  %odd = and i32 %kept, 1
  %rebiased = sub i32 %magnitude, u0x37FFF001
  %rounded = add i32 %rebiased, %odd
  %shifted = lshr i32 %rounded, 13
  %normal = call i32 @llvm.umin.i32(i32 %shifted, i32 u0x7C00)
  ; A subnormal result: next to 0.5, floats have the same spacing.
  %size = bitcast i32 %magnitude to float
  %sum = fadd float %size, 0.5
  %sum_bits = bitcast float %sum to i32
  %subnormal = sub i32 %sum_bits, u0x3F000000
  %is_subnormal = icmp ult i32 %magnitude, u0x38800000
  %number = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %is_nan = icmp ugt i32 %magnitude, u0x7F800000
  %unsigned = select i1 %is_nan, i32 u0x7E00, i32 %number
  %high = lshr i32 %bits, 16
  %sign = and i32 %high, u0x8000
  %signed = or i32 %unsigned, %sign
  %short = trunc i32 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}
