<!-- Generated example, not a real host: see scripts/generate_example_cpus.py. -->
<capabilities>
  <host>
    <cpu>
      <arch>x86_64</arch>
      <model>EPYC-Milan</model>
      <vendor>AMD</vendor>
      <microcode version='167776721'/>
      <signature family='25' model='1' stepping='1'/>
      <feature name='cmp_legacy'/>
      <feature name='extapic'/>
      <feature name='ht'/>
      <feature name='ibs'/>
      <feature name='invtsc'/>
      <feature name='lbrv'/>
      <feature name='monitor'/>
      <feature name='osxsave'/>
      <feature name='pause-filter'/>
      <feature name='perfctr_nb'/>
      <feature name='pfthreshold'/>
      <feature name='skinit'/>
      <feature name='tce'/>
      <feature name='topoext'/>
      <feature name='tsc-scale'/>
      <feature name='vaes'/>
      <feature name='vmcb-clean'/>
      <feature name='vpclmulqdq'/>
      <feature name='wdt'/>
    </cpu>
  </host>
</capabilities>
