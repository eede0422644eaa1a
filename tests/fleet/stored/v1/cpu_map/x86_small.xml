<cpus>
  <vendor name='AMD' string='AuthenticAMD'/>
  <feature name='fpu'><cpuid eax_in='0x01' edx='0x00000001'/></feature>
  <model name='Nehalem'><feature name='fpu'/></model>
</cpus>
