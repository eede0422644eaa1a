<!-- Generated example, not a real host: see scripts/generate_example_cpus.py. -->
<capabilities>
  <host>
    <cpu>
      <arch>x86_64</arch>
      <model>Skylake-Server-IBRS</model>
      <vendor>Intel</vendor>
      <microcode version='33583110'/>
      <signature family='6' model='85' stepping='4'/>
      <feature name='acpi'/>
      <feature name='clflushopt'/>
      <feature name='dca'/>
      <feature name='ds'/>
      <feature name='ds_cpl'/>
      <feature name='dtes64'/>
      <feature name='est'/>
      <feature name='flush-l1d'/>
      <feature name='ht'/>
      <feature name='intel-pt'/>
      <feature name='invtsc'/>
      <feature name='md-clear'/>
      <feature name='monitor'/>
      <feature name='mpx'/>
      <feature name='osxsave'/>
      <feature name='pbe'/>
      <feature name='pdcm'/>
      <feature name='pku'/>
      <feature name='smx'/>
      <feature name='ss'/>
      <feature name='ssbd'/>
      <feature name='stibp'/>
      <feature name='tm'/>
      <feature name='tm2'/>
      <feature name='tsc_adjust'/>
      <feature name='vmx'/>
      <feature name='xsaves'/>
      <feature name='xtpr'/>
    </cpu>
  </host>
</capabilities>
