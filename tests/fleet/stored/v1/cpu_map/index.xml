<cpus>
  <arch name='x86'>
    <include filename='x86_small.xml'/>
  </arch>
</cpus>
