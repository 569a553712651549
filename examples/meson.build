foreach name : ['available', 'check', 'temperatures']
  executable(name, name + '.c', include_directories: public_include, link_with: linked_gpuvet)
endforeach
