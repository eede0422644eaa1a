<!-- Generated example, not a real host: see scripts/generate_example_cpus.py. -->
<capabilities>
  <host>
    <cpu>
      <arch>x86_64</arch>
      <model>Broadwell-IBRS</model>
      <vendor>Intel</vendor>
      <microcode version='184549440'/>
      <signature family='6' model='79' stepping='1'/>
      <feature name='abm'/>
      <feature name='acpi'/>
      <feature name='arat'/>
      <feature name='dca'/>
      <feature name='ds'/>
      <feature name='ds_cpl'/>
      <feature name='dtes64'/>
      <feature name='est'/>
      <feature name='f16c'/>
      <feature name='flush-l1d'/>
      <feature name='ht'/>
      <feature name='intel-pt'/>
      <feature name='invtsc'/>
      <feature name='md-clear'/>
      <feature name='monitor'/>
      <feature name='osxsave'/>
      <feature name='pbe'/>
      <feature name='pdcm'/>
      <feature name='pdpe1gb'/>
      <feature name='rdrand'/>
      <feature name='smx'/>
      <feature name='ss'/>
      <feature name='ssbd'/>
      <feature name='stibp'/>
      <feature name='tm'/>
      <feature name='tm2'/>
      <feature name='tsc_adjust'/>
      <feature name='vme'/>
      <feature name='vmx'/>
      <feature name='xsaveopt'/>
      <feature name='xtpr'/>
    </cpu>
  </host>
</capabilities>
